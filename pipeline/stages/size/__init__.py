"""Changes a model's input size, with everything that depends on it.

follow    walks the graph once, and says of every axis what it is made of (`axes`) at both sizes
rules     one small function an operator; each notes the constants and attributes that meet a moving axis
grids     rebuilds constants that span a moving axis
lengths   the forms in which a number can stand for a length; `scalars` and `boxes` rebuild such numbers
write     puts the new values into a model
plan      one walk with all that it found rebuilt, and the searches for sizes that work
change    the whole job; `restore` undoes it, and `second_opinion` compares what the two models find
"""
