"""What goes out: checks, comments and pages, as Jinja templates."""
