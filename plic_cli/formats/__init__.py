"""Files to images, and segmentations back to the bytes of files.

    for source in find_sources(files_of_one_folder):  # files/sources.py
        for scan in open_scan(source, ReadOptions()).positions():  # opening.py
            for index, result in enumerate(segment_frames(scan.images, settings)):
                name = source.name + scan.suffixes[index]
                files = result_files(scan, index, result)  # output/results.py

A format's library loads when its first file is met.
"""
