"""Django looks here for the app's commands."""
