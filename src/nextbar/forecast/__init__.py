"""From fitted models to forecasts in prices."""
