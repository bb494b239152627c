"""Running a project's own build, and knowing when to run it again."""
