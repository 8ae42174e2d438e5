"""What a GeoTIFF's keys say of its coordinates: the name by which GDAL knows them, and their length on the ground."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mottle._core.arrays import Floats

_PROJECTED, _GEOGRAPHIC = 1, 2
# The numbers of GeoKeys.
_MODEL, _GEOGRAPHIC_CRS, _DATUM, _ANGULAR_UNIT = 1024, 2048, 2050, 2054
_SEMI_MAJOR, _SEMI_MINOR, _INVERSE_FLATTENING, _PRIME_MERIDIAN, _TO_WGS84 = 2057, 2058, 2059, 2061, 2062
_PROJECTED_CRS, _CITATION, _CONVERSION, _METHOD = 3072, 3073, 3074, 3075
_LINEAR_UNIT, _LINEAR_UNIT_SIZE = 3076, 3077
_PARALLEL, _FALSE_NORTHING, _ORIGIN_LATITUDE, _SCALE = 3078, 3083, 3081, 3092

_USER_DEFINED = 32767
_WGS84, _WGS84_RADIUS, _WGS84_INVERSE_FLATTENING = 4326, 6378137.0, 298.257223563
_ESRI = "ESRI PE String = "

_US_FOOT = 1200 / 3937
_METERS = {
    9001: 1.0,
    9002: 0.3048,
    9003: _US_FOOT,
    9005: 0.3047972654,
    9036: 1000.0,
    9084: 0.9143985307,
    9096: 0.9144,
}
_RADIANS = {9101: 1.0, 9105: math.pi / 200}
_CODES_IN_FEET = """
    2155 2194 2204 2222:2289 2867:2930 2964:2968 2992:2994:2 3080 3089:3091:2 3102 3359:3365:2 3404 3417:3438
    3441:3446 3451:3459 3479:3487:2 3490:3512:2 3515:3553:2 3560:3570 3582:3590:2 3593 3598:3600:2 3605:3608:3
    3610:3636:2 3640:3664:2 3668:3676:2 3677:3686:3 3679:3682:3 3688:3692:2 3696:3700:2 3728:3739 3753:3760
    3991:3992 4217 4399:4413 4418:4433 4438:4457 5588:5624:3 5623:5625 5646 5654:5655 6128:6141 6200:6202 6391
    6405:6413:2 6416:6438:2 6441:6479:2 6484:6496:2 6499:6507:2 6510 6515:6565:2 6568:6578:2 6582:6590:2
    6593:6609:2 6612:6618:2 6625:6627 6633 6785:6863:2 6868:6880:3 6885:6887:2 6923:6925:2 6966 6997 7057:7070
    7119:7128 7132 7258:7370:2 7587:7645 8035:8036 8065:8068 8091:8093:2 8096:8182:2 8177:8189:3 8185
    8193:8197:2 8200:8210:2 8213:8216:3 8220:8226:3 8224 8312:8348:2 8380:8384:2 8387 8518:8540 9748:9749
    10481:10516 10622 10911:10916 10980:10987 20050 23301:23333 26729:26813 26847:26870 32001:32058
    32064:32077 32099 32164:32167 32664:32667
"""
"""EPSG's projections in feet, as first:last:step, of which the later may be left out.
A file that gives the code need not give the unit."""

_LIKE_WGS84 = (_WGS84, 4258, 4269, 4283, 4674, 7844)
"""Geographic systems that lie within two metres of WGS 84: ETRS89, NAD83, GDA94, SIRGAS 2000 and GDA2020."""
_UTM_CODES = (
    (32600, range(1, 61), False),
    (32700, range(1, 61), True),
    (25800, range(28, 39), False),
    (26900, range(1, 24), False),
    (28300, range(48, 59), True),
    (7800, range(46, 60), True),
    (31954, range(11, 23), False),
    (31960, range(17, 26), True),
)
"""UTM on those: what is added to a zone to give its code, the zones, and whether they are southern."""

_MERCATOR, _POLAR_STEREOGRAPHIC, _EQUIRECTANGULAR = 7, 15, 17
_WEB_MERCATORS = (3785, 3857)
_PARALLEL_OF_CODE: dict[object, float] = {3994: -41, 3752: -41, 3388: 42}
_METHOD_OF_CODE: dict[object, int] = {
    **dict.fromkeys((*_WEB_MERCATORS, 3395, 3832, 3349, *_PARALLEL_OF_CODE), _MERCATOR),
    **dict.fromkeys((3786, 4087, 4088, 32662, 32663), _EQUIRECTANGULAR),
}
_ORIGIN, _CENTER = ("latitude_of_origin", "central_meridian"), ("latitude_of_center", "longitude_of_center")
_METHODS = {
    1: ("Transverse_Mercator", _ORIGIN),
    3: ("Hotine_Oblique_Mercator", _CENTER),
    _MERCATOR: ("Mercator_1SP", _ORIGIN),
    8: ("Lambert_Conformal_Conic_2SP", _ORIGIN),
    9: ("Lambert_Conformal_Conic_1SP", _ORIGIN),
    10: ("Lambert_Azimuthal_Equal_Area", _CENTER),
    11: ("Albers_Conic_Equal_Area", _CENTER),
    12: ("Azimuthal_Equidistant", _CENTER),
    13: ("Equidistant_Conic", _CENTER),
    14: ("Stereographic", _ORIGIN),
    _POLAR_STEREOGRAPHIC: ("Polar_Stereographic", _ORIGIN),
    16: ("Oblique_Stereographic", _ORIGIN),
    _EQUIRECTANGULAR: ("Equirectangular", _ORIGIN),
    18: ("Cassini_Soldner", _ORIGIN),
    19: ("Gnomonic", _ORIGIN),
    20: ("Miller_Cylindrical", _CENTER),
    21: ("Orthographic", _ORIGIN),
    22: ("Polyconic", _ORIGIN),
    23: ("Robinson", _CENTER),
    24: ("Sinusoidal", _CENTER),
    28: ("Cylindrical_Equal_Area", _ORIGIN),
    9815: ("Hotine_Oblique_Mercator_Azimuth_Center", _CENTER),
}
"""Each method's name in WKT 1, and those of its latitude and longitude."""
_LATITUDES, _LONGITUDES = (_ORIGIN_LATITUDE, 3085, 3089), (3080, 3084, 3088, 3095)
_PARAMETERS = {
    "standard_parallel_1": (_PARALLEL,),
    "standard_parallel_2": (3079,),
    "azimuth": (3094,),
    "rectified_grid_angle": (3096,),
    "scale_factor": (_SCALE, 3093),
    "false_easting": (3082, 3086, 3090),
    "false_northing": (_FALSE_NORTHING, 3087, 3091),
}
"""The keys in which writers put each parameter."""


@dataclass(frozen=True)
class Projection:
    """A coordinate reference system, given by the value of each GeoKey.

    >>> utm = Projection({1024: 1, 3072: 32618})
    >>> utm.name, [float(each) for each in utm.meters(np.array(0.0))]
    ('urn:ogc:def:crs:EPSG::32618', [1.0, 1.0])
    """

    keys: dict[int, Any]

    @property
    def name(self) -> str:
        """For GeoJSON's `crs` member: a URN, or without an EPSG code, WKT. GDAL reads both."""
        code = self._code(_GEOGRAPHIC_CRS if self._is_geographic else _PROJECTED_CRS)
        if code:
            # EPSG's own order is latitude first.
            return "urn:ogc:def:crs:OGC:1.3:CRS84" if code == _WGS84 else f"urn:ogc:def:crs:EPSG::{code}"
        if self._is_geographic:
            return self._geographic_wkt()
        # With no name at all, GDAL would take the coordinates for degrees.
        return (
            self._esri_wkt or self._projected_wkt() or f'LOCAL_CS["unknown",UNIT["unit",{self._unit or 1}]]'
        )

    def meters(self, y: Floats) -> tuple[Floats, Floats] | None:
        """The metres of ground in a unit of x and in a unit of y, at some values of y. None if no unit is stated.

        Degrees and the cylindrical projections stretch with the latitude. The others are made to be nearly true where
        they are used, and are taken at their word.
        """
        radius, inverse_flattening = self._ellipsoid
        # The eccentricity.
        squared = (2 - 1 / inverse_flattening) / inverse_flattening if inverse_flattening else 0.0

        def radii(latitude: Any) -> tuple[Floats, Floats]:
            """Of the parallel and of the meridian."""
            root = np.sqrt(1 - squared * np.sin(latitude) ** 2)
            return radius * np.abs(np.cos(latitude)) / root, radius * (1 - squared) / root**3

        if self._is_geographic:
            parallel, meridian = radii(y * self._radians)
            return parallel * self._radians, meridian * self._radians
        if not (unit := self._unit):
            return None
        code = self._code(_PROJECTED_CRS)
        is_web = code in _WEB_MERCATORS or "Mercator_Auxiliary_Sphere" in self._esri_wkt
        method = _MERCATOR if is_web else _METHOD_OF_CODE.get(code, self.keys.get(_METHOD))
        north, standard = (
            (y - self._number(_FALSE_NORTHING)) * unit,
            math.radians(_PARALLEL_OF_CODE.get(code, self._number(_PARALLEL))),
        )
        if method == _EQUIRECTANGULAR:
            parallel, meridian = radii(north / radius + math.radians(self._number(*_LATITUDES)))
            return unit * parallel / (radius * math.cos(standard)), unit * meridian / radius
        if method == _MERCATOR:
            equator = radii(standard)[0] * (self._number(_SCALE) or 1)
            latitude = np.arctan(np.sinh(north / equator))
            if not is_web:  # That was the conformal latitude.
                latitude = latitude + squared / 2 * np.sin(2 * latitude)
            parallel, meridian = radii(latitude)
            return unit * parallel / equator, unit * (
                meridian * np.cos(latitude) if is_web else parallel
            ) / equator
        return np.full(y.shape, unit), np.full(y.shape, unit)

    def from_degrees(self, points: Floats) -> Floats | None:
        """The x and y of (n, 2) longitudes and latitudes in WGS 84. None unless it is degrees, UTM or Web Mercator."""
        if self._is_geographic:
            return points if self._code(_GEOGRAPHIC_CRS) in _LIKE_WGS84 else None
        code, (longitude, latitude) = self._code(_PROJECTED_CRS), np.radians(points).T
        if code in _WEB_MERCATORS:
            return np.asarray(_WGS84_RADIUS * np.column_stack([longitude, np.arcsinh(np.tan(latitude))]))
        for offset, zones, is_south in _UTM_CODES:
            if code - offset in zones:
                meridian = math.radians(6 * (code - offset) - 183)
                return 0.9996 * _transverse_mercator(longitude - meridian, latitude) + (5e5, 1e7 * is_south)
        return None

    def _code(self, key: int) -> int:
        code = int(self._number(key))
        return code if 0 < code < _USER_DEFINED else 0

    def _number(self, *keys: int) -> float:
        """The value of the first of these keys that has a number, or 0."""
        values = (self.keys.get(key) for key in keys)
        return next((value for value in values if isinstance(value, int | float) and math.isfinite(value)), 0)

    @property
    def _is_geographic(self) -> bool:
        if _MODEL in self.keys:
            return bool(self.keys[_MODEL] == _GEOGRAPHIC)
        return _GEOGRAPHIC_CRS in self.keys and _PROJECTED_CRS not in self.keys

    @property
    def _radians(self) -> float:
        return _RADIANS.get(self._code(_ANGULAR_UNIT), math.pi / 180)

    @property
    def _unit(self) -> float | None:
        """The metres in a unit of a projection."""
        if _LINEAR_UNIT in self.keys:
            return _METERS.get(self._code(_LINEAR_UNIT)) or self._number(_LINEAR_UNIT_SIZE) or None
        code = self._code(_PROJECTED_CRS)
        spans = ([int(number) for number in span.split(":")] for span in _CODES_IN_FEET.split())
        if any(code in range(span[0], max(span) + 1, *span[2:]) for span in spans):
            return _US_FOOT  # The international foot is two millionths shorter.
        return 1.0 if code or self.keys.get(_MODEL) == _PROJECTED else None

    @property
    def _ellipsoid(self) -> tuple[float, float]:
        """The equator's radius and the inverse flattening, which is 0 for a sphere."""
        if (major := self._number(_SEMI_MAJOR)) <= 0:
            return _WGS84_RADIUS, _WGS84_INVERSE_FLATTENING
        minor = self._number(_SEMI_MINOR) or major
        return major, self._number(_INVERSE_FLATTENING) or (major / (major - minor) if minor < major else 0)

    @property
    def _esri_wkt(self) -> str:
        """What GDAL and ArcGIS write for a projection that the keys cannot describe."""
        return str(self.keys.get(_CITATION, "")).partition(_ESRI)[2]

    def _geographic_wkt(self) -> str:
        code = self._code(_GEOGRAPHIC_CRS)
        # EPSG numbers the datum of most geographic systems 2,000 higher.
        datum = self._code(_DATUM) or (code + 2000 if 4000 < code < 5000 else 0)
        authority = f',AUTHORITY["EPSG","{datum}"]' if datum else ""
        if isinstance(shift := self.keys.get(_TO_WGS84), list):
            authority = f",TOWGS84{shift}{authority}"
        radius, inverse_flattening = self._ellipsoid
        return (
            f'GEOGCS["unknown",DATUM["unknown",SPHEROID["unknown",{radius},{inverse_flattening}]{authority}],'
            f'PRIMEM["unknown",{self._number(_PRIME_MERIDIAN)}],UNIT["unit",{self._radians}]]'
        )

    def _projected_wkt(self) -> str:
        hemisphere, zone = divmod(self._code(_CONVERSION) - 16000, 100)
        if hemisphere in (0, 1) and 1 <= zone <= 60:  # A zone of UTM, on some other datum or in another unit.
            name, unit = _METHODS[1][0], self._unit or 1
            values = {"central_meridian": 6 * zone - 183, "scale_factor": 0.9996}
            values |= {"false_easting": 5e5 / unit, "false_northing": hemisphere * 1e7 / unit}
        elif (method := self._code(_METHOD)) in _METHODS:
            name, (latitude, longitude) = _METHODS[method]
            if method == _MERCATOR and _PARALLEL in self.keys:
                name = "Mercator_2SP"
            sources = {latitude: _LATITUDES, longitude: _LONGITUDES, **_PARAMETERS}
            values = {each: self._number(*keys) for each, keys in sources.items() if self.keys.keys() & keys}
        else:
            return ""
        parameters = "".join(f'PARAMETER["{each}",{value}],' for each, value in values.items())
        base = self._geographic_wkt()
        return f'PROJCS["unknown",{base},PROJECTION["{name}"],{parameters}UNIT["unit",{self._unit or 1}]]'


def _transverse_mercator(longitude: Floats, latitude: Floats) -> Floats:
    """Metres east and north on WGS 84, by Krüger's series to the third order, which is good to a millimetre."""
    n = 1 / (2 * _WGS84_INVERSE_FLATTENING - 1)
    eccentricity = 2 * math.sqrt(n) / (1 + n)
    conformal = np.sinh(
        np.arcsinh(np.tan(latitude)) - eccentricity * np.arctanh(eccentricity * np.sin(latitude))
    )
    east = np.arcsinh(np.sin(longitude) / np.hypot(conformal, np.cos(longitude)))
    sphere = np.arctan2(conformal, np.cos(longitude)) + 1j * east
    terms = n / 2 - 2 * n**2 / 3 + 5 * n**3 / 16, 13 * n**2 / 48 - 3 * n**3 / 5, 61 * n**3 / 240
    place = sphere + sum(term * np.sin(2 * order * sphere) for order, term in enumerate(terms, 1))
    return np.column_stack([place.imag, place.real]) * (_WGS84_RADIUS / (1 + n) * (1 + n**2 / 4))
