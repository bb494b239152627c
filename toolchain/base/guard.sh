#!/bin/sh
# Reads what to kill, a process or a negative process group. A second line calls that off; the pipe
# closing without one, as it does even when sanenv gets SIGKILL, does not.
read -r target || exit
read -r _ || kill -s KILL -- "$target"
