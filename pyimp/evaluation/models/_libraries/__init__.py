"""What each library's models say of themselves."""
