"""The table of formats, which opening, writing, help texts and error messages all read.

`dimscan --help` imports it, so it names its readers and writers and imports none of them.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from dimscan.wording import word_list

# A path, a list of raster paths, an array, or an object that a format lists in `objects`.
Data = Any


class Signature(NamedTuple):
    """How a file begins, by which one with the wrong suffix is recognised."""

    pattern: bytes  # a regular expression for its first 64 bytes
    name: str  # as in "sites.csv is a zip"
    fix: str = ""  # by default, to give it the suffix of a format that begins so
    ending: bytes = b""  # what is near the end of one that is whole


@dataclass(frozen=True)
class Format:
    """One kind of file or object. Code is named as "module:name", and imported on first use."""

    holds: str  # such as "a table"; help texts list together the formats that hold the same
    suffixes: tuple[str, ...]
    reader: str  # called with a path or an object, and `ReadOptions`; gives a `Source`
    writer: str | None = None  # called with a path to fill, and an `Output`
    signatures: tuple[Signature, ...] = ()
    objects: tuple[str, ...] = ()  # the classes that its reader takes in place of a path
    rare_suffixes: tuple[str, ...] = ()  # accepted, but not listed
    folders: tuple[str, ...] = ()  # patterns of the files by which a folder is known for one
    sidecars: tuple[str, ...] = ()  # what is added to a file's name for those that belong to it
    codes_reader: str | None = None  # if what `encode` wrote is not read like any other input
    recogniser: str | None = None  # called with a path, if other files have the same suffix
    combines: bool = False  # its reader takes a list of files and folders
    packs: "Format | None" = None  # the format that it compresses
    own_rows_only: bool = False  # its writer needs a source of the class that `reader` names
    has_names: bool = True  # of columns
    records_model: bool = False  # its files keep `Output.tags`, or else get a `RECORD`

    @property
    def all_suffixes(self) -> tuple[str, ...]:
        return (*self.suffixes, *self.rare_suffixes)


RECORD = ".dimscan.json"  # the ending of the file that names the model, beside one that cannot
_EXPORT = "Export the numbers as .csv"
_ZIP = Signature(rb"PK\x03\x04", "a zip", ending=b"PK\x05\x06")
_HDF5 = Signature(rb"\x89HDF", "HDF5")
_JSON = Signature(rb'[\s\[]*{\s*"', "JSON", f"{_EXPORT}, or if it is BIOM, end its name in .biom")
_PACKED = Signature(rb"BZh\d1AY|\xfd7zXZ", "packed by bzip2 or xz", "Unpack it")
_GZIP = Signature(rb"\x1f\x8b", "gzipped", "Unpack it, or if it is a table, end its name in .gz")
_TEXT = Format(
    "a table",
    (".csv", ".tsv", ".txt"),
    "dimscan.io.table.text:TextTable",
    "dimscan.io.table.text:write_text",
    rare_suffixes=(".tab", ".dat", ".data"),
)
_RASTERS = "dimscan.io.raster.cells:Rasters"
_READSTAT = "dimscan.io.table.readstat:open_readstat"
_MATLAB = Signature(rb"MATLAB \d\.\d MAT-file", "a MATLAB file")
_MATRIX_MARKET = Signature(rb"(?i)%%MatrixMarket", "a Matrix Market file")

FORMATS = {
    "text": _TEXT,
    "gzip": Format("a table", (".gz",), _TEXT.reader, _TEXT.writer, (_GZIP,), packs=_TEXT),
    "parquet": Format(
        "a table",
        (".parquet",),
        "dimscan.io.table.parquet:open_parquet",
        "dimscan.io.table.parquet:write_parquet",
        (Signature(rb"PAR1\x15", "Parquet", ending=b"\0PAR1"),),
        rare_suffixes=(".pq",),
        folders=("**/*.parquet", "**/*.pq"),
        records_model=True,
    ),
    "xlsx": Format(
        "a table",
        (".xlsx",),
        "dimscan.io.table.excel:Workbook",
        "dimscan.io.table.excel:write_workbook",
        (_ZIP,),
        rare_suffixes=(".xlsm",),
        records_model=True,
    ),
    "r": Format(
        "a table",
        (".rds", ".rda"),
        "dimscan.io.table.r:open_r",
        signatures=(Signature(rb"RD[XAB]\d\n|X\n\0\0\0", "a file of R"), _GZIP, _PACKED),
        rare_suffixes=(".rdata",),
    ),
    "spss": Format(
        "a table",
        (".sav",),
        _READSTAT,
        signatures=(Signature(rb"\$FL[23]", "a file of SPSS"),),
        rare_suffixes=(".zsav", ".por"),
    ),
    "stata": Format(
        "a table",
        (".dta",),
        _READSTAT,
        signatures=(Signature(b"<stata_dta>", "a file of Stata", ending=b"</stata_dta>"),),
    ),
    "sas": Format(
        "a table",
        (".sas7bdat", ".xpt"),
        _READSTAT,
        signatures=(Signature(rb"\0{12}\xc2\xea\x81|HEADER RECORD\*{7}", "a file of SAS"),),
    ),
    "npy": Format(
        "an array",
        (".npy",),
        "dimscan.io.numpy:open_npy",
        "dimscan.io.numpy:write_npy",
        (Signature(rb"\x93NUMPY", "a NumPy array"),),
        codes_reader="dimscan.io.numpy:open_codes",
        has_names=False,
    ),
    "npz": Format("an array", (".npz",), "dimscan.io.numpy:open_npz", signatures=(_ZIP,)),
    "matlab": Format(
        "an array", (".mat",), "dimscan.io.matlab:open_mat", signatures=(_MATLAB, _HDF5)
    ),
    "mtx": Format(
        "an array",
        (".mtx",),
        "dimscan.io.tenx:open_mtx",
        signatures=(_MATRIX_MARKET, _GZIP),
        rare_suffixes=(".mtx.gz",),
        folders=("*matrix.mtx", "*matrix.mtx.gz"),
    ),
    "10x": Format(
        "an array",
        (".h5",),
        "dimscan.io.tenx:open_h5",
        signatures=(_HDF5,),
        recogniser="dimscan.io.tenx:is_h5",
    ),
    "biom": Format("an array", (".biom",), "dimscan.io.biom:open_biom", signatures=(_HDF5, _JSON)),
    "zarr": Format(
        "an array",
        (".zarr",),
        "dimscan.io.zarr:open_zarr",
        folders=("zarr.json", ".zgroup", ".zarray"),
    ),
    "geotiff": Format(
        "a raster",
        (".tif",),
        _RASTERS,
        "dimscan.io.raster.cells:write_geotiff",
        (Signature(rb"II[*+]\0|MM\0[*+]", "a TIFF"),),
        rare_suffixes=(".tiff",),
        folders=("*.tif", "*.tiff"),
        sidecars=(".aux.xml", ".ovr", ".msk"),
        combines=True,
        own_rows_only=True,
        records_model=True,
    ),
    "gdal": Format(  # and any other file that GDAL knows by its content
        "a raster",
        (".hdr", ".asc", ".img", ".vrt"),
        _RASTERS,
        rare_suffixes=(".bil", ".bsq", ".bip", ".flt", ".grd", ".jp2", ".rst", ".sdat"),
        folders=("*.hdr", "*.asc", "*.img", "*.vrt"),
        combines=True,
    ),
    "zip": Format("a raster", (".zip",), _RASTERS, signatures=(_ZIP,), combines=True),
    "netcdf": Format(
        "NetCDF",
        (".nc",),
        "dimscan.io.netcdf.dataset:NetcdfSource",
        "dimscan.io.netcdf.dataset:write_netcdf",
        (Signature(rb"CDF[\x01\x02\x05]", "NetCDF"), _HDF5),
        objects=("xarray:Dataset", "xarray:DataArray"),
        rare_suffixes=(".nc4", ".cdf"),
        codes_reader="dimscan.io.netcdf.dataset:open_codes",
        own_rows_only=True,
        records_model=True,
    ),
    "h5ad": Format(
        "AnnData",
        (".h5ad",),
        "dimscan.io.anndata:AnnDataSource",
        "dimscan.io.anndata:write_h5ad",
        (_HDF5,),
        objects=("anndata:AnnData",),
        codes_reader="dimscan.io.anndata:open_codes",
        own_rows_only=True,
        records_model=True,
    ),
    "pandas": Format(
        "a table", (), "dimscan.io.table.frames:PandasFrame", objects=("pandas:DataFrame",)
    ),
    "polars": Format(
        "a table",
        (),
        "dimscan.io.table.frames:PolarsFrame",
        objects=("polars:DataFrame", "polars:LazyFrame"),
    ),
    "arrow": Format(
        "a table",
        (),
        "dimscan.io.table.parquet:ArrowTable",
        objects=("pyarrow:Table", "pyarrow:RecordBatch"),
    ),
    "array": Format(  # any other object
        "an array", (), "dimscan.io.numpy:in_memory", codes_reader="dimscan.io.numpy:open_codes"
    ),
}

# Files that dimscan reads under no name.
UNREADABLE = (
    Signature(rb"\xd0\xcf\x11\xe0", "an old or locked Excel file", "Save it as a plain .xlsx"),
    Signature(rb"\x80[\x02-\x05]", "a pickle, which could run code", "Save it as .parquet or .npy"),
    Signature(rb"%PDF-|\x89PNG|\xff\xd8\xff", "a PDF or a picture", _EXPORT),
    Signature(rb"(?i)\s*<(!doctype|html|\?xml)", "a web page or XML", _EXPORT),
)
# And those that only their suffix tells from a zip, from HDF5 or from a raster.
UNREADABLE_SUFFIXES = {
    ".loom": "a loom file. Convert it to .h5ad, as with anndata.io.read_loom",
    ".h5mu": "MuData. Save the modality that you want as .h5ad",
    ".h5seurat": "a Seurat object. Convert it to .h5ad",
    ".qza": "an artifact of QIIME 2. Unzip it, and give the .biom or the table in its data folder",
    ".ods": "an OpenDocument spreadsheet. Save it as .xlsx",
    ".sli": "an ENVI spectral library. Export the spectra as text",
}


def format_of(path: Path) -> Format | None:
    """By its suffix alone, of which .mtx.gz says more than .gz."""
    forms = {suffix: form for form in FORMATS.values() for suffix in form.all_suffixes}
    return forms.get("".join(path.suffixes[-2:]).lower()) or forms.get(path.suffix.lower())


def format_of_folder(path: Path) -> Format:
    """By the files in it. A folder of layers may hold other things too, so those come first."""
    if (named := format_of(path)) and named.folders and not named.combines:
        return named
    layers, tables = FORMATS["geotiff"], FORMATS["parquet"]  # whose files may lie at any depth
    forms = sorted(FORMATS.values(), key=lambda form: (not form.combines, form is tables))
    return next((form for form in forms if any(any(path.glob(p)) for p in form.folders)), layers)


def format_of_object(data: Data) -> Format:
    for form in FORMATS.values():
        for name in form.objects:
            # A library that has not been imported has made no object.
            if sys.modules.get(name.partition(":")[0]) and isinstance(data, resolve_name(name)):
                return form
    return FORMATS["array"]


def input_choices() -> str:
    """Such as "a table (.csv or .tsv) or an array (.npy)"."""
    suffixes: dict[str, list[str]] = defaultdict(list)
    for form in FORMATS.values():
        suffixes[form.holds] += form.suffixes
    suffixes[FORMATS["geotiff"].holds].append("a folder of layers")
    return word_list(f"{holds} ({word_list(each)})" for holds, each in suffixes.items() if each)


def output_choices() -> str:
    return f"{output_suffixes()}, or like the input in {output_suffixes(own_rows_only=True)}"


def output_suffixes(own_rows_only: bool = False) -> str:
    """By default, those that rows from any input can be written under."""
    return word_list(
        suffix
        for form in FORMATS.values()
        if form.writer and not form.packs and form.own_rows_only == own_rows_only
        for suffix in form.suffixes
    )
