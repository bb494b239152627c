"""`bisect`: the first commit or release with a finding."""
