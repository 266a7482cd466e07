"""The magics, the kernel's state, live display and widgets: the only code that imports IPython."""
