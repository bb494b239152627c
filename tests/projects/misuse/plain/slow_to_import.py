"""Takes longer than a made-up call may."""

import time

start = time.process_time()
while time.process_time() < start + 0.6:
    pass
