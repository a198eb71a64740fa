"""The five-step acceptance plan, on a user's own fabric."""
