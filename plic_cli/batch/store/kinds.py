"""What each command may write into an output folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from plic_cli.formats.files.sources import RESULT_SUFFIXES

OWN_FOLDER = ".plic"
REPORT_INDEX = "report/index.html"
PAGES_FOLDER = "report/plic-pages"
"""All of the report but its index. Results of an input folder named "report" may lie beside it."""
SETTINGS_FILE = "settings.toml"
CORRECTIONS_FILE = "corrections.toml"
ASIDE_FOLDER = "set-aside"
"""Where an edited file goes when it has to make room."""


@dataclass(frozen=True, eq=False)
class Kind:
    """One command's results. Kinds keep their records apart, so they can share a folder."""

    name: str
    suffixes: tuple[str, ...]
    """What its files add to an image's name."""
    tables: Mapping[str, str]
    """Each table's header line. The first lists failures, in `status` and `message`."""
    open_ended: bool = False
    """Whether rows may bring further columns, which follow the header's."""
    gathered: Mapping[str, str] = field(default_factory=dict)
    """Tables too long to keep in records, each with the suffix of the files that hold its rows."""

    @property
    def disposable(self) -> bool:
        """Whether its files may be replaced unchecked. The report's pages are not for editing."""
        return not self.tables


SEGMENT = Kind(
    "segment",
    RESULT_SUFFIXES,
    {
        "summary.csv": "image,status,k,phi,method,labels,shape,channels,pixels,message,"
        "read_as,neighbours,roi_pixels,roi_size,unit,sampled_k,edited,shading,gain,correction,shading_kind",
        "plic.csv": "image,k,phi,log_pl,plic,mmic,posterior,n,d,status,chosen",
        "classes.csv": "image,label,channel,mean,sd,pixels,fraction,size,unit,name,partial_size",
    },
)

QUANTIZE = Kind(
    "quantize",
    (".quantized.png", ".quantized.tif"),
    {
        "quantize.csv": "image,status,k,psnr,bytes,capped,file,pixels,message,edited",
        "quantize-levels.csv": "image,level,channel,mean,sd,pixels",
        "quantize-plic.csv": "image,k,phi,log_pl,plic,n,d,chosen",
    },
)

TEXTURE = Kind(
    "texture",
    (".cooccurrence.csv",),
    {
        "texture.csv": "image,status,region,distance,direction,k,pixels,pairs,asm,energy,contrast,"
        "dissimilarity,homogeneity,correlation,mean,variance,entropy,sum_average,sum_variance,"
        "sum_entropy,difference_variance,difference_entropy,imc1,imc2,max_correlation,message,"
        "edited",
        "texture-levels.csv": "image,level,channel,mean,sd,pixels",
    },
)

MEASURE = Kind(
    "measure",
    (".objects.tif", ".objects.nii.gz", ".objects.csv"),
    {
        "regions.csv": "image,status,region,channel,pixels,size,unit,fraction,objects,mean,sd,min,"
        "p5,p15,p25,median,p75,p95,max,source,position,time,slice,message,edited",
        "objects.csv": "image,object,region,pixels,size,unit,diameter,major_axis,minor_axis,"
        "surface,roundness,on_border,x,y,z,world_x,world_y,world_z",
    },
    open_ended=True,
    gathered={"objects.csv": ".objects.csv"},
)

KINDS = (SEGMENT, QUANTIZE, TEXTURE, MEASURE)
"""Those that `plic table` writes, and whose files plic will not replace in an unmarked folder."""
