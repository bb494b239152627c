"""Virtual environments, and what is installed into them."""
