"""Pictures of trees, tries and training runs."""
