"""The converter for Python source."""
