# Every default. Copy, edit, and pass as params_file:=FILE.
/**:
  ros__parameters:
    # Shrink images by this factor. 0: the largest that leaves a width of 640, or of 320 for live
    # input on a CPU.
    downscale: 0
    # The frame of the map. A bag without a frame called map uses the root of its TF tree.
    world_frame: "map"
    # Where poses come from. auto takes the first of tf, pose and odom that works.
    pose_source: "auto"
    # The TF frame whose pose is given on pose and corrected_path. Of several names, the first that
    # TF has above the camera, or else the camera. Empty: base_link in the same way.
    body_frame: ""
    # x y z qx qy qz qw (m): the camera's frame in the body's, where TF does not give it.
    extrinsic: ""
    # The axes of the frame that images name: optical (z forward) or body (x forward).
    camera_axes: "optical"
    # fx fy cx cy (px) of the undistorted colour image, in place of the input's own.
    intrinsics: ""
    # Whether images are already undistorted. auto: if their topic's name has 'rect'.
    rectification: "auto"
    # Depth units per metre. 0: 5000 in TUM folders, else 1000 for integers and 1 for floats.
    depth_scale: 0.0
    # Readings beyond this (m) count as holes.
    max_depth: 40.0
    # The most that paired colour and depth stamps may differ (s).
    max_skew: 0.02
    # How long an image waits for its depth, calibration and pose (s).
    max_wait: 4.0
    # Refuse input whose depth agrees between frames only under other axes or units.
    check_geometry: true
    # Colour images. Empty: color/image, or a bag's only candidate.
    color_topic: ""
    # Depth images. Empty: depth/image, or a bag's only candidate.
    depth_topic: ""
    # The colour CameraInfo. Empty: the one beside the images.
    color_info_topic: ""
    # The depth CameraInfo. Empty: the one beside the images.
    depth_info_topic: ""
    # PoseStamped or Odometry, in place of TF. Empty: pose and odom.
    pose_topic: ""
    # Masks, in which 0 keeps a pixel out. Empty: mask/image.
    mask_topic: ""
    # Class numbers for each colour image. Empty: labels/image.
    labels_topic: ""
    # Optimisation steps in all, per frame mapped. Live, newer frames cut them short.
    steps_per_frame: 16
    # At this many Gaussians the map gets coarser.
    max_gaussians: 1000000
    # At this many keyframes the most redundant one is dropped.
    max_keyframes: 300
    # Seeds the choice of training views.
    seed: 0
    # Where to render and train. auto takes a GPU that has passed a trial.
    device: "auto"
    # Each run saves its map in a new folder under this one. Empty: ~/.ros/magic_moments.
    map_directory: ""
    # Seconds between saves; the map is saved on exit too. 0: only when asked.
    autosave_period: 30.0
    # A map.ply to load at start-up and carry on from.
    initial_map: ""
    # Seconds between updates of mapper/snapshot and the clouds.
    snapshot_period: 1.0
    # The most points in each of the clouds.
    cloud_points: 100000
    # The variance in the per-frame images.
    variance: "total"
    # How the camera moves. ground: at its present height and tilt. free: anywhere. arm: looking at
    # region_of_interest. auto: ground if a level base carries it, else free.
    motion: "auto"
    # Clearance from obstacles (m). 0: 0.25, or 0.08 for an arm.
    robot_radius: 0.0
    # The least x y z and the greatest x y z (m) of a box that the camera stays in.
    workspace: ""
    # For an arm or a free camera: unknown space in workspace, outside region_of_interest, counts as
    # free.
    workspace_is_clear: false
    # The least x y z and the greatest x y z (m) of a box, outside which nothing counts.
    region_of_interest: ""
    # How near to and far from its target's centre an arm holds the camera (m). Empty: from 0.3 m
    # off the box to twice as far as where it fills the view.
    view_distances: ""
    # The band of z (m) that blocks a ground robot, and counts in planner/occupancy. Empty: 0.15 to
    # 1.8.
    obstacle_heights: ""
    # The side of a voxel of the grid (m).
    grid_resolution: 0.05
    # How far depth is trusted to tell free from occupied (m).
    sensor_range: 5.0
    # A view's utility is its gain / (1 + travel / this) (m).
    travel_scale: 0.1
    # The gain (m²) that makes a view worth taking; as much again for each 3 m of travel.
    min_gain: 0.1
    # How many views the planner proposes when it is given none.
    proposals: 64
    # Treat given candidates as proposals: drop the unreachable, and count travel.
    route_candidates: false
    # Adds depth variance to a view's score, times this (1/m²).
    depth_weight: 0.0
    # Seconds between unasked plans, made while the planner's topics have subscribers. 0: none.
    plan_period: 3.0
    # A textured mesh to explore; needs Open3D. Empty: a generated flat.
    mesh: ""
    # The mesh's axis that points up. auto: y in glTF and FBX files, else z.
    mesh_up: "auto"
    # Metres per unit of the mesh.
    mesh_scale: 1.0
    # Which flat to generate.
    flat: 0
    # The flat's number of rooms.
    rooms: 2
    # x y z (m) of the camera at the start. Empty: at camera_height, in the open.
    start: ""
    # The camera's height above the floor (m).
    camera_height: 1.0
    # How far the camera looks down (degrees).
    camera_tilt: 0.0
    # The width of the simulated images (px).
    image_width: 320
    # The robot stops after this far (m).
    max_distance: 200.0
    # Frames a second while the robot moves.
    frame_rate: 10.0
    # A folder for the map, the report and plots. Empty: a new one in ~/.ros/magic_moments.
    out: ""
    # The folder, ROS 1 bag or ROS 2 bag to play.
    bag: ""
    # Playback speed, as a multiple of real time.
    rate: 1.0
    # Start again at the end.
    loop: false
