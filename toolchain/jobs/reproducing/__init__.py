"""`reproduce`: a script that shows a finding with only the package, and what a report about it needs."""
