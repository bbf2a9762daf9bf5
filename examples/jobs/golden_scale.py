from benchsys import golden

scale = golden("scale", "data/scale", manifest="data/scale/cases.json")
scale.impl("mine")(lambda a, factor: a * factor)
