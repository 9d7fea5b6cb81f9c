"""What a fit is asked to do, the losses that it minimises, and the one loop that minimises them."""
