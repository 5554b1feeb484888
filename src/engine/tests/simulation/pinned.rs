//! Seeds that once found a fault. A change to what the stories draw from the dice gives them new meanings.

pub const PINNED: &[(&str, &[u64])] = &[
    ("a create succeeded with nodes that it had terminated", &[7766]),
    ("the rest of a batch with a spent token was launched again", &[205, 1214, 1689, 14006]),
    ("a throttled reservation was taken for full", &[6454, 6864, 6905, 8728]),
    ("a node of another type was adopted", &[2028, 2334, 4411]),
    (
        "an interrupted apply's nodes were never looked for again",
        &[1371, 6958, 7555, 7812, 9346, 9493, 11023],
    ),
    ("a group was left behind in silence", &[197, 388, 1573, 1982, 3607, 8097, 13935]),
    ("a plan advised sweeping the nodes that its apply adopted", &[20428]),
    ("a create that found its name taken kept a node of its own", &[52273]),
    ("a survivor that listings had lacked was taken for a new node", &[48375]),
    ("a node of unknown hardware was adopted", &[73245, 94854]),
    ("a stopped node of a forgotten reservation had no price", &[94653]),
    ("a group kept for a stray node went unmentioned", &[95177, 96734]),
    ("a price that was unknown at launch stayed unknown", &[170, 234, 281]),
];
