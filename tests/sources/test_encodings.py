"""Ordinary files read right in each encoding that the manual lists."""

import pytest

WESTERN = ["Crème brûlée", "Größe für Männer", "São João", "Año nuevo", "Café, 3 £", "Smörgås"]
TEXTS = {
    "cp1252": WESTERN,
    "mac_roman": WESTERN,
    "cp1250": ["Łódź", "Świętokrzyskie", "Dvořákova třída", "Hódmezővásárhely", "Žďár"],
    "cp1254": ["Şanlıurfa", "Diyarbakır", "İstanbul Boğazı", "Çanakkale", "Kuşadası"],  # noqa: RUF001
    "cp1251": ["Нижний Новгород", "Екатеринбург", "Зелёный чай"],
    "cp1253": ["Θεσσαλονίκη", "Ηράκλειο Κρήτης", "Ελληνικός καφές"],
    "cp932": ["東京都の天気", "おおさかのたこ焼き", "コーヒーカップ"],
    "gb18030": ["北京市朝阳区", "这是一个绿茶杯", "上海浦东机场"],
    "cp949": ["서울특별시 강남구", "부산 해운대", "녹차 한 잔"],
    "big5": ["臺北市信義區", "這是一個綠茶杯", "高雄國際機場"],
}
WIDE = dict.fromkeys(["utf-16", "utf-16-le", "utf-16-be", "utf-32"], WESTERN + TEXTS["cp1250"])


@pytest.mark.parametrize(
    ("encoding", "names"), [*TEXTS.items(), *WIDE.items()], ids=[*TEXTS, *WIDE]
)
def test_a_table_in_each_encoding(publish, dump, encoding, names):
    rows = [{"id": n, "name": names[n % len(names)], "stock": 3 * n} for n in range(40)]
    text = "id;name;stock\n" + "".join(f"{it['id']};{it['name']};{it['stock']}\n" for it in rows)
    said = publish(text.encode(encoding)).stderr
    assert dump() == rows
    assert ("it is read as" in said) == (encoding in TEXTS)
