"""Tables, progress displays and figures."""
