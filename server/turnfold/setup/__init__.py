"""What `turnfold setup` writes for each agent, and how it takes that back."""
