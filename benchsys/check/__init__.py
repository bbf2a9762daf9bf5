"""Is it right? Test inputs, the error model and the guards."""
