"""Built-in models. Each imports torch only when called, so that the catalog can list it without."""
