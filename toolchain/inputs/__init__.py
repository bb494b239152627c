"""Logs, archives, folders, stored results and suppression files, as the commands take them."""
