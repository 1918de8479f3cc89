"""From arrays to models and curves. It knows of no format and no folder."""
