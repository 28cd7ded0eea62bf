# One piece of a map snapshot. In order, the pieces' data are a map.ply, which states its format.

# Differs from one snapshot to the next.
uint64 snapshot
uint32 index
# The number of pieces; 0 says that the map so far is gone, as after a reset or before a loaded one.
uint32 count
uint8[] data
# In the last piece: the keyframes' poses, as 16 numbers each, row by row.
float64[] path
# In order, the pieces' scans go with the poses of the path. A map without keyframes has none.
DepthScan[] scans
