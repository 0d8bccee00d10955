"""What a spec can name beyond the built-in components: plugins, and datasets in the data folder."""
