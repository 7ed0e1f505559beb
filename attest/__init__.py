"""What is proven. Pure: the time and the evidence are arguments."""
