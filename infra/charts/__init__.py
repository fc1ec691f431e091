"""Line charts, drawn as PNG."""
