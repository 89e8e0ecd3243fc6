"""The live engine: filtering, prediction, fixed-lag smoothing, alerts and timers."""
