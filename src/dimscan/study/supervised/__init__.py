"""What a study does differently when its variables are to predict a target."""
