"""The page: its documents, its routes, and the same views as one offline file. docs/page.md describes it."""
