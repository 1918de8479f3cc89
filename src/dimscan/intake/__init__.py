"""From a user's input to rows that are chosen, screened, split and scaled."""
