"""Settings: their schema, their files, and what a project file may say."""
