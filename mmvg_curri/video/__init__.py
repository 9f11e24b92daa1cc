"""From video files to feature stores. It needs the ``video`` extra."""
