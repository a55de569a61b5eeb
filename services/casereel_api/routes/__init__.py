"""The routes, by what they are about. Each names the role that it takes."""
