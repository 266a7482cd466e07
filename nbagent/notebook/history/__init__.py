"""A conversation that follows the cells: what each cell did to it, and what a prompt is sent."""
