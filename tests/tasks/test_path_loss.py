from owc_embed.tasks.vehicular.path_loss import simulate_path_loss


def test_table_is_determined_by_seed():
    assert simulate_path_loss(50, 1).equals(simulate_path_loss(50, 1))
    assert not simulate_path_loss(50, 1).equals(simulate_path_loss(50, 2))


def test_loss_depends_on_distance_angle_and_weather():
    table = simulate_path_loss(20_000, 0)

    def compute_mean_loss(distance, weather="clear", tilt=0):
        rows = table[(table.Lane == 0) & (table.Weather == weather) & (table["Receiver Angle"] == tilt)]
        return rows["Path Loss"][(rows.Distance - distance).abs() < 2].mean()

    assert 5.5 < compute_mean_loss(60) - compute_mean_loss(30) < 6.6  # the inverse square law
    assert 1 < compute_mean_loss(30, tilt=45) - compute_mean_loss(30) < 2  # the cosine
    assert compute_mean_loss(60, "fog") > compute_mean_loss(60, "rain") > compute_mean_loss(60)
    assert 0 < table.Sunload.isna().mean() < 0.05
