"""The Dash pages. Private."""
