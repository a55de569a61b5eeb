"""Reports on a case or a cohort, as HTML with inline plots. The web pages are made from the same parts."""
