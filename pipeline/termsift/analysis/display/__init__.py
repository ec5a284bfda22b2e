"""Tables as people read them: in a terminal, in Markdown, in LaTeX or in the report."""
