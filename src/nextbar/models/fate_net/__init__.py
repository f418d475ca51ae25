"""FATE-Net (doi 10.3390/math14060964): an LSTM refined by a Transformer encoder."""
