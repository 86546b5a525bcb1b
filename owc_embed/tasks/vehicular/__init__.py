"""Path loss and frequency response between vehicles."""
