"""What runs in the stock interpreter."""
