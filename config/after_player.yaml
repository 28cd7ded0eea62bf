# For replay.launch.py: the player has applied these already.
/**:
  ros__parameters:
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
    # The most that paired colour and depth stamps may differ (s).
    max_skew: 0.02
    # How long an image waits for its depth, calibration and pose (s).
    max_wait: 4.0
    # Refuse input whose depth agrees between frames only under other axes or units.
    check_geometry: false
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
