"""From a log's text to reports."""
