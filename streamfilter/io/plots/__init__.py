"""The pictures that `--plot` draws. Only `canvas.drawing` imports matplotlib."""
