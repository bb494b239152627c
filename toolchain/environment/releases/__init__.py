"""Sources from elsewhere: an index, an archive or a repository."""
