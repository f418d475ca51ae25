"""MSNet (doi 10.3390/a19010067): xLSTM blocks with multi-scale channel attention."""
