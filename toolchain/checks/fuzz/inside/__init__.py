"""What runs in the instrumented interpreter."""
